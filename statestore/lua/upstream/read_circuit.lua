-- Reads a circuit, and takes along the instance's latest success.
-- ARGV last_success, which may be 0

note_success(arg.last_success)
return result()
