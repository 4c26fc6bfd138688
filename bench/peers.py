"""Other packages' bandits, each at a fast setting, playing arms that are listed in advance.

Each function takes the arms (rounds, arms, dim) and every arm's outcome in every round. It prepares whatever can be
prepared, even turning the arms into text, and returns the loop to be timed, which gives the choices.
"""

import numpy as np
import sklearn
import vowpalwabbit
from bayesianbandits import BayesianGLM, LaplaceApproximator
from contextualbandits.linreg import LinearRegression


def vowpal_wabbit(A, Y):
    """SquareCB over action-dependent features. A round's text is parsed once, for both predicting and learning.

    gamma_scale sets how much it explores: it changes the regret, and not the time.
    """
    text = [["| " + " ".join(f"{j}:{value:.6g}" for j, value in enumerate(x)) for x in arms] for arms in A.tolist()]
    uniforms, costs = np.random.default_rng(0).random(len(A)).tolist(), (1 - Y).tolist()

    def loop():
        model, choices = vowpalwabbit.Workspace("--cb_explore_adf --squarecb --gamma_scale 1000 --quiet"), []
        for lines, uniform, cost in zip(text, uniforms, costs, strict=True):
            examples = model.parse(lines)
            for i, chance in enumerate(model.predict(examples)):  # noqa: B007
                if (uniform := uniform - chance) < 0:
                    break
            examples[i].set_label_string(f"0:{cost[i]}:{chance}")
            model.learn(examples)
            model.finish_example(examples)
            choices.append(i)
        model.finish()
        return choices

    return loop


def bayesian_bandits(A, Y):
    """Thompson sampling with one Newton step an update. The model is called directly, which is faster than an agent."""

    def loop():
        model, choices = BayesianGLM(link="logit", approximator=LaplaceApproximator(n_iter=1), random_state=0), []
        with sklearn.config_context(assume_finite=True, skip_parameter_validation=True):
            for arms, y in zip(A, Y, strict=True):
                choices.append(i := model.sample(arms).argmax())
                model.partial_fit(arms[i : i + 1], y[i : i + 1])
        return choices

    return loop


def contextual_bandits(A, Y):
    """LinUCB, with one model for all arms, in single precision and updated by the Sherman-Morrison formula."""
    A, Y = A.astype(np.float32), Y.astype(np.float32)

    def loop():
        model, choices = LinearRegression(fit_intercept=False, method="sm"), []
        for arms, y in zip(A, Y, strict=True):
            choices.append(i := model.predict_ucb(arms, alpha=1.0).argmax())
            model.partial_fit(arms[i : i + 1], y[i : i + 1])
        return choices

    return loop
