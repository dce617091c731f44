from concurrent.futures import ThreadPoolExecutor

from threadpoolctl import threadpool_info, threadpool_limits

from lmsstream.kernel.blas import single_thread


def test_any_thread_can_hold_blas_to_one_thread():
    """This pins the private name of threadpoolctl's that `blas` uses."""

    def counts():
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    def inside():
        with single_thread():
            return counts()

    with threadpool_limits(2, "blas"), ThreadPoolExecutor(1) as pool:
        assert pool.submit(inside).result() == {1}
        assert counts() == {2}
