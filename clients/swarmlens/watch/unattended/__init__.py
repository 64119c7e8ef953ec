"""`swarmlens run`: many cameras and views from one file. Start at `service.py`."""
