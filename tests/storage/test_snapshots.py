import pytest

from storage.database import exclusively, snapshots
from storage.errors import StoreError
from tests.harness.postgres import store_in


def test_a_fault_between_two_reads_is_a_store_error(tmp_path):
    with exclusively(store := store_in(tmp_path)):
        pass

    with pytest.raises(StoreError, match="cannot be read"), snapshots(store, 0) as reads:
        next(reads).link.driver.execute("SELECT * FROM missing")
