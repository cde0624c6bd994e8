-- Stops counting a session.
remove(id)
return {}
