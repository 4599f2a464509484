import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from scipy.optimize import linprog

from fairframe._tune.goals import GOALS
from fairframe._tune.guide import Guesses
from fairframe._tune.membership import RATES
from fairframe._tune.solver import Bands, Solver


@settings(max_examples=12)
@given(
    st.integers(0, 99),
    st.integers(2, 4),
    st.sampled_from(list(GOALS)),
    st.sampled_from([None, 0.3]),
)
def test_the_pulls_give_the_rule_that_a_linear_program_finds(seed, n_groups, name, select):
    random, n = np.random.default_rng(seed), 600
    guesses = random.dirichlet(np.full(n_groups, 0.3), n)
    favorable = random.beta(1 + 3 * guesses[:, 0], 2)
    subgroups = np.stack([guesses * (1 - favorable[:, None]), guesses * favorable[:, None]], -1)
    counted = np.array([RATES[kind] for kind in GOALS[name].rates], dtype=float)
    ratio, gap = (0.9, 0) if name.endswith("ratio") else (1, 0.05)

    members = subgroups @ counted.T
    shares = (members / members.sum(axis=0)).reshape(n, -1).T
    tops = np.tile(np.eye(len(counted)), (n_groups, 1))
    best = linprog(
        np.append(0.5 - favorable, np.zeros(len(counted))) / n,
        A_ub=np.block([[shares, -tops], [-shares, ratio * tops]]),
        b_ub=np.repeat([0, gap], len(tops)),
        A_eq=select and [np.append(np.full(n, 1 / n), np.zeros(len(counted)))],
        b_eq=select and [select],
        bounds=(0, 1),
    )

    guessed = Guesses(favorable, sparse.csr_array(subgroups.reshape(n, -1)))
    matrix = sparse.kron(sparse.eye_array(n_groups), counted.T, format="csr")
    solver = Solver(guessed, np.full(n, 1 / n), matrix, 0.5, select)
    none, kinds = np.zeros(len(tops)), tops.argmax(axis=1)
    middles = solver.rates(best.x[:n]).reshape(n_groups, -1).mean(axis=0)
    bands = Bands(ratio, gap, kinds, middles, none, np.stack([none, none]) + 10)
    accepted = solver.accepted(solver.solve(bands, none))
    rates = solver.rates(accepted).reshape(n_groups, -1)
    assert (rates.min(axis=0) >= ratio * rates.max(axis=0) - gap - 1e-3).all()
    assert np.mean(accepted * (favorable - 0.5)) == pytest.approx(-best.fun, abs=3e-4)
    assert select is None or accepted.mean() == pytest.approx(select, abs=1e-3)
