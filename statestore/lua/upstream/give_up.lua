-- Opens the circuit of a server that has stayed away for longer than calls are held.
-- ARGV retry_at

if state() == 'closed' and is_gone() and not is_holding() then
  redis.call('HSET', circuit, 'last_failure', arg.now)
  open_circuit(arg.retry_at)
end
return result()
