import os

from hypothesis import HealthCheck, Phase, settings

shared = {"deadline": None, "database": None, "suppress_health_check": list(HealthCheck)}
settings.register_profile("quick", max_examples=60, derandomize=True, **shared)
settings.register_profile("long", max_examples=1500, derandomize=False, print_blob=True, **shared)
settings.register_profile("no-shrink", settings.get_profile("quick"), phases=[Phase.generate])
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "quick"))
