"""Keeps an app from reaching anything but the proxy and `allow:`."""
