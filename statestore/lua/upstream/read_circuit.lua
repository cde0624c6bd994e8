-- Reads a circuit, and records the instance's latest success.
-- ARGV last_success, which may be 0

note_success(circuit, streak, arg.last_success)
return result()
