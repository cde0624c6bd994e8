-- Sets and removes notes.
-- ARGV[3..] names and values, a new revision first

if not exists() then
  return {}
end
set_fields(3)
return result()
