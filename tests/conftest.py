"""Property tests are seeded and quick. `--hypothesis-profile=long` searches further, and differently each time."""

from hypothesis import settings

settings.register_profile("quick", max_examples=40, derandomize=True, deadline=None, database=None)
settings.register_profile("long", max_examples=1000, derandomize=False, deadline=None, database=None, print_blob=True)
settings.load_profile("quick")
