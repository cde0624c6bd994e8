-- Closes the circuit of one replica, and forgets the record of its checks.

close_circuit()
redis.call('HDEL', circuit, 'paused_until')
redis.call('HDEL', checks, 'record')
return result()
