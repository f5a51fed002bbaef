import contextlib
import time
from concurrent.futures import ThreadPoolExecutor

from boxwood.errors import InputError
from boxwood.files.lock import sole_writer


def test_removing_the_lock_file_never_lets_two_writers_in(tmp_path):
    inside, counts = [], []

    def contend(_):
        for _ in range(300):
            with contextlib.suppress(InputError), sole_writer(tmp_path / "results.csv"):
                inside.append(1)
                time.sleep(0)
                counts.append(len(inside))
                inside.pop()

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(contend, range(4)))
    assert set(counts) == {1}
