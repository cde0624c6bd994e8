-- Reads a circuit, and takes along the instance's latest success.
-- ARGV[2] the time of that success, or 0

note_success(ARGV[2])
return result()
