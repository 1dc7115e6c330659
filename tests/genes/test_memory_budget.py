"""Counts that do not fit in memory are refused from their sizes."""

import subprocess
import sys

import numpy as np
import pytest
from scipy import sparse

from popnoise import DataError, estimate_genes
from popnoise.genes import gene_table, memory_budget

LIMITED_PROGRAM = """
import resource
resource.setrlimit(resource.RLIMIT_AS, (3 * 10**9, 3 * 10**9))
import numpy as np
import popnoise
counts = np.broadcast_to(1, (20_000, 20_000))
try:
    popnoise.estimate_genes(counts, counts, counts="umi")
except popnoise.DataError as error:
    print(error)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="RLIMIT_AS is enforced only on Linux")
def test_address_space_limit_is_detected():
    command = [sys.executable, "-c", LIMITED_PROGRAM]
    output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert "Reading the first allele (20,000 × 20,000) needs about 9.60 GB" in output


def test_each_large_allocation_is_checked(monkeypatch):
    first, second = np.random.default_rng(0).poisson(3, (2, 50, 5000))
    result = estimate_genes(first, second, counts="umi")
    monkeypatch.setattr(memory_budget, "get_available_bytes", lambda: 10**7)
    with pytest.raises(DataError, match="JSON output for 5,000"):
        result.to_dict()
    with pytest.raises(DataError, match="Estimating the noise of 5,000 genes"):
        estimate_genes(first, second, counts="umi")
    with pytest.raises(DataError, match="5,000 genes in 25 groups"):
        estimate_genes(first, second, counts="umi", by=np.arange(50) % 25)
    empty = sparse.coo_array((10**10, 100))
    with pytest.raises(DataError, match="10,000,000,000 × 100"):
        estimate_genes(empty, empty, counts="umi", rows="cells")


def test_unpredicted_memory_error_becomes_a_data_error(simulated, monkeypatch):
    monkeypatch.setattr(gene_table, "fold_sums", lambda *_: np.empty(2**56))
    with pytest.raises(DataError, match="not enough memory"):
        estimate_genes(*simulated()[:2], counts="umi")
