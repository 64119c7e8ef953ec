"""The studio: a local web app that collects photos, trains on them and tries the model.

`app.py` has its requests, and `static/` its page. The dataset's folder holds all of its state.
"""
