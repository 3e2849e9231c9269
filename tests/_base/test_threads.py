import threading

from threadpoolctl import threadpool_limits

from labeldist._base.threads import map_blocks


def test_threads_follow_the_blas_limit_and_keep_the_order():
    def work(item):
        return item, threading.current_thread() is threading.main_thread()

    with threadpool_limits(2):
        assert list(map_blocks(work, range(20))) == [(item, False) for item in range(20)]
    with threadpool_limits(1):
        assert list(map_blocks(work, range(20))) == [(item, True) for item in range(20)]
