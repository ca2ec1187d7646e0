import shutil

import pytest
import transformers.activations

# AutoAWQ, which PEFT imports too if it is there, predates this rename.
transformers.activations.PytorchGELUTanh = transformers.activations.GELUTanh


@pytest.fixture
def scratch(tmp_path):
    yield tmp_path
    shutil.rmtree(tmp_path)
