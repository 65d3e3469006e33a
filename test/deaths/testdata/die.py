"""Dies in the way that its argument names."""

import ctypes
import os
import resource
import signal
import subprocess
import sys
import threading
import time
import traceback


def exception(_=None):
    return {}["label"]


def interrupt():
    signal.signal(signal.SIGINT, signal.default_int_handler)
    os.kill(os.getpid(), signal.SIGINT)
    time.sleep(300)


def segfault():
    ctypes.string_at(0)


def child_crash():
    subprocess.run(["sh", "-c", "kill -SEGV $$"], check=True)


def memory_error():
    resource.setrlimit(resource.RLIMIT_AS, (1 << 30, 1 << 30))
    bytearray(2 << 30)


def disk_full():
    with open("/dev/full", "w") as checkpoint:
        checkpoint.write("weights")


def disk_full_chained():
    try:
        disk_full()
    except OSError as error:
        raise RuntimeError("cannot save the checkpoint") from error


def pool():
    import multiprocessing

    with multiprocessing.Pool(1) as workers:
        workers.map(exception, [1])


def thread():
    worker = threading.Thread(target=exception)
    worker.start()
    worker.join()


def thread_then_exit():
    thread()
    sys.exit(2)


def gpu_oom_survived():
    try:
        raise RuntimeError("CUDA out of memory. Tried to allocate 2.00 GiB")
    except RuntimeError:
        traceback.print_exc()
    exception()


def caught():
    try:
        disk_full()
    except OSError:
        traceback.print_exc()
    print("kept the weights in memory", file=sys.stderr)
    sys.exit(5)


def deadlock():
    lock = threading.Lock()
    lock.acquire()
    lock.acquire()


globals()[sys.argv[1]]()
