import pytest
from properties.random_models import CASES, QUESTIONS, check_awkward, check_well_posed


@pytest.mark.parametrize("seed", range(4 * len(CASES)))
def test_a_well_posed_model_is_fitted_and_right(seed):
    check_well_posed(seed)


def test_awkward_data_give_a_sound_fit_or_a_modelspec_error():
    fitted = [check_awkward(seed, [QUESTIONS[seed % len(QUESTIONS)]]) for seed in range(70)]
    assert 30 < sum(fitted) < 70, "both fits and refusals must be tried"
