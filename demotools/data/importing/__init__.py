"""The one path from other people's arrays to episodes.

A format's reader gives a `Listing`: named arrays, and what the format itself states. `assembly`
then finds the roles, axes, episodes, sensors and actions, each by the module of that name.
"""
