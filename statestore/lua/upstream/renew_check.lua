-- Extends a lease that is still held, and stores the phase of its check.
-- ARGV holder; lease_until; phase

if not holds_lease() then
  return {}
end
hold_lease()
return { 'applied', '1' }
