import nbformat
import pytest
from support import ROOT
from support.kernels import Kernel


@pytest.mark.parametrize("path", sorted((ROOT / "notebooks").glob("*.ipynb")), ids=lambda path: path.stem)
def test_it_runs_and_draws(path, tmp_path):
    with Kernel(tmp_path) as kernel:
        cells = [kernel.run(cell.source) for cell in nbformat.read(path, 4).cells if cell.cell_type == "code"]
    assert any(cell.pictures for cell in cells)
