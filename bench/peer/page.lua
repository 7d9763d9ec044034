-- Records one visit, if both limiters allow it, and returns whether it did and the space's total, unique and today's counts.
-- KEYS[1] is a sorted set of the latest 100 "visitor\0name" by time, and KEYS[2] a hash from every visitor to their name.
-- KEYS[3] packs the space's counts before its ring, so that they cost no commands of their own. KEYS[4] is the visitor's ring.
-- ARGV: visitor, name, time, number of the current sub-window, space limit, visitor limit, number of the day.
local visitor, name, now, day = ARGV[1], ARGV[2], tonumber(ARGV[4]), tonumber(ARGV[7])
local stored = redis.call('MGET', KEYS[3], KEYS[4])
local total, unique, lastDay, today = 0, 0, day, 0
if stored[1] then total, unique, lastDay, today = struct.unpack('<I4I4I4I4', stored[1]) end
if day > lastDay then lastDay, today = day, 0 end

local spaceRing = take(stored[1] and stored[1]:sub(17), now, tonumber(ARGV[5]))
local visitorRing = take(stored[2], now, tonumber(ARGV[6]))
if not (spaceRing and visitorRing) then return {0, total, unique, today} end

local old = redis.call('HGET', KEYS[2], visitor)
if old ~= name then
  redis.call('HSET', KEYS[2], visitor, name)
  if old then redis.call('ZREM', KEYS[1], visitor .. '\0' .. old) else unique = unique + 1 end
end
if redis.call('ZADD', KEYS[1], 'GT', ARGV[3], visitor .. '\0' .. name) == 1 and unique > 100 then
  redis.call('ZREMRANGEBYRANK', KEYS[1], '0', '-101')
end
total, today = total + 1, today + 1
redis.call('SET', KEYS[3], struct.pack('<I4I4I4I4', total, unique, lastDay, today) .. spaceRing)
redis.call('SET', KEYS[4], visitorRing, 'EX', '66')
return {1, total, unique, today}
