-- Ends the streak, and closes the circuit if the call was its trial.
-- ARGV[2..] the generation that the call was admitted in; its time

local generation, at = ARGV[2], ARGV[3]

if is_current(generation) and state() == 'half_open' then
  move_to('closed', '0')
  redis.call('HDEL', circuit, 'openings')
end
note_success(at)
return result()
