-- Holds calls back. A pause is never shortened.
-- ARGV pause_until

pause(arg.pause_until)
return result()
