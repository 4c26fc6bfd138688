"""Property tests are seeded and quick. `--hypothesis-profile=long` searches further, and differently each time."""

from hypothesis import Phase, settings

# Examples are built from a seed, so shrinking one takes minutes and hardly simplifies it.
common = settings(deadline=None, database=None, phases=[Phase.explicit, Phase.generate])
settings.register_profile("quick", common, max_examples=40, derandomize=True)
settings.register_profile("long", common, max_examples=1000, derandomize=False, print_blob=True)
settings.load_profile("quick")
