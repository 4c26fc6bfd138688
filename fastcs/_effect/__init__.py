"""The compiled side of `EffectSequence`. docs/effect.md has the method and its proof."""
