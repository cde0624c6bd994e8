-- Starts holding calls, unless the circuit is not closed, an outage is known, or the server has come back meanwhile.
-- ARGV began, the start of the request that found the server gone; hold_until; the instance's last_success; the event outage_began

note_success(circuit, streak, arg.last_success)
begin_outage(arg.began, arg.hold_until)
return result()
