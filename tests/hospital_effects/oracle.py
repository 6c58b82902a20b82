"""The model and its disparity by brute force on pooled rows: a dense grid for u, and numerical derivatives."""

import numpy as np
from scipy.special import expit, log_expit, logsumexp

U = np.linspace(-7, 7, 201)


class Oracle:
    def __init__(self, table, columns, hospital_columns=()):
        self.sites, self.at = np.unique(table["site"].to_numpy(), return_inverse=True)
        self.member = np.eye(len(self.sites))[self.at].T
        self.y, self.group = table["event"].to_numpy(), table["group"].to_numpy() == 1
        self.x = table.select(columns).to_numpy()
        traits = [np.ones(len(table)), *(table[name].to_numpy() for name in hospital_columns), self.group]
        self.traits = self.member @ np.column_stack(traits) / self.member.sum(axis=1)[:, None]
        reference = self.member @ (table["group"].to_numpy() == 0)
        self.weights = reference / reference.sum()

    def _parts(self, theta):
        """theta is the intercept, the slopes, the hospital terms' coefficients and the standard deviation."""
        size = self.x.shape[1]
        logits = self.x @ theta[1 : size + 1]
        effects = (self.traits @ np.r_[theta[0], theta[size + 1 : -1]])[:, None] + theta[-1] * U
        full = logits[:, None] + effects[self.at]
        logs = self.member @ log_expit((2 * self.y - 1)[:, None] * full) - U**2 / 2 - logsumexp(-(U**2) / 2)
        likelihoods = logsumexp(logs, axis=1)
        return logits, effects, np.exp(logs - likelihoods[:, None]), likelihoods.sum()

    def score(self, theta):
        logits, effects, posterior, _ = self._parts(theta)
        residuals = posterior[self.at] * (self.y[:, None] - expit(logits[:, None] + effects[self.at]))
        z = np.column_stack([self.traits[self.at, 0], self.x, self.traits[self.at, 1:]])
        return np.r_[residuals.sum(axis=1) @ z, (residuals @ U).sum()]

    def log_likelihood(self, theta):
        return self._parts(theta)[3]

    def maximum(self, theta):
        """By Newton's method from nearby, with the covariance."""
        for _ in range(2):
            covariance = np.linalg.inv(-jacobian(self.score, theta))
            theta = theta + covariance @ self.score(theta)
        return theta, covariance

    def disparity(self, theta):
        """Its mean and variance given the parameters, and the fitted rate."""
        logits, effects, posterior, _ = self._parts(theta)
        logits, at = logits[self.group], self.at[self.group]
        own = self.member[:, self.group] @ expit(logits[:, None] + effects[at]) / len(at)
        gaps = own - self.weights[:, None] * np.array([expit(logits[:, None] + row).mean(axis=0) for row in effects])
        means = (posterior * gaps).sum(axis=1)
        return np.array([means.sum(), (posterior * (gaps - means[:, None]) ** 2).sum(), (posterior * own).sum()])

    def hospitals(self, theta):
        """Each one's expected effect, and the rate of all patients under it."""
        logits, effects, posterior, _ = self._parts(theta)
        means = (posterior * effects).sum(axis=1)
        return means, expit(logits[:, None] + means).mean(axis=0)


def jacobian(function, theta, step=1e-6):
    here = function(theta)
    return np.array([(function(theta + step * unit) - here) / step for unit in np.eye(len(theta))]).T
