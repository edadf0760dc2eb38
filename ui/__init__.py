"""The clients. They render state and send requests, and decide nothing."""
