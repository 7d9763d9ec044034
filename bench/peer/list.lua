-- KEYS[1] is a sorted set of "visitor\0name" by time, so that a read is one native command.
-- KEYS[2] is a hash from visitor to name, which finds the member of a visitor who changed name.
local function put(visitor, name, at)
  local old = redis.call('HGET', KEYS[2], visitor)
  if old and old ~= name then
    local member = visitor .. '\0' .. old
    if tonumber(redis.call('ZSCORE', KEYS[1], member)) > tonumber(at) then return end
    redis.call('ZREM', KEYS[1], member)
  end
  redis.call('ZADD', KEYS[1], 'GT', at, visitor .. '\0' .. name)
  if old == name then return end
  redis.call('HSET', KEYS[2], visitor, name)
  if redis.call('HLEN', KEYS[2]) > 100 then
    local oldest = redis.call('ZPOPMIN', KEYS[1])[1]
    redis.call('HDEL', KEYS[2], oldest:sub(1, oldest:find('\0', 1, true) - 1))
  end
end
