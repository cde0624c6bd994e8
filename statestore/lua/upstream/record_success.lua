-- Ends the streak, and closes the circuit if the call was its trial.
-- ARGV the generation that the call was admitted in

if is_current(arg.generation) and state() == 'half_open' then
  close_circuit()
  request_check()
end
note_success(circuit, streak, arg.now)
return result()
