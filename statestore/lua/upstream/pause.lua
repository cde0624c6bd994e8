-- Refuses calls until the given time. A pause is never shortened.
-- ARGV pause_until

pause(arg.pause_until)
return result()
