import pytest

import graphrec as gr


@pytest.fixture(scope="session")
def planted():
    """Train, validation and test parts of a log whose structure every model should find."""
    log = gr.datasets.synthetic(num_users=300, num_items=120, num_interactions=4500, seed=0)
    return gr.split.leave_last_out(log)


@pytest.fixture(scope="session")
def tiny():
    """The same, for tests that need any log at all."""
    log = gr.datasets.synthetic(num_users=40, num_items=30, num_interactions=360, seed=1)
    return gr.split.leave_last_out(log)
