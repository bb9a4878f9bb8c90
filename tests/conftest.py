import pytest

import graphrec as gr


@pytest.fixture(scope="session")
def planted_log():
    """A log whose structure every model should find."""
    return gr.datasets.synthetic(num_users=300, num_items=120, num_interactions=4500, seed=0)


@pytest.fixture(scope="session")
def planted(planted_log):
    """Its train, validation and test parts."""
    return gr.split.leave_last_out(planted_log)


@pytest.fixture(scope="session")
def tiny():
    """The same, for tests that need any log at all."""
    log = gr.datasets.synthetic(num_users=40, num_items=30, num_interactions=360, seed=1)
    return gr.split.leave_last_out(log)
