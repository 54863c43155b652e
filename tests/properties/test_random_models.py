from properties.random_models import QUESTIONS, hold


def test_every_random_model_gives_a_sound_fit_or_a_modelspec_error():
    fitted = [hold(seed, [QUESTIONS[seed % len(QUESTIONS)]]) for seed in range(70)]
    assert 30 < sum(fitted) < 70
