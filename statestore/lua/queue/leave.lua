-- Takes a session out of the queue.

remove(id)
return {}
