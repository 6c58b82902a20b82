"""Hospital effects, and the disparity that comes from where patients are treated."""

from cohortium.analyses.hospital_effects.hospital import Hospital
from cohortium.analyses.hospital_effects.mixed import MixedModel
from cohortium.analyses.hospital_effects.published import Published
from cohortium.analyses.protocol import Analysis, Setting


def analysis(setting: Setting) -> Analysis[Hospital]:
    return Published(setting) if setting.study.model.estimator == "published" else MixedModel(setting)
