import gc

gc.disable()  # Collecting during the imports takes a fifth of their time. The forkserver enables it again.

from worker.main import main  # noqa: E402

main()
