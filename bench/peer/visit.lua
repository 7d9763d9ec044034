-- Records one visit, if both limiters allow it. KEYS[3] and KEYS[4] are the space's and the visitor's ring.
-- ARGV: visitor, name, time, number of the current sub-window, space limit, visitor limit.

local now = tonumber(ARGV[4])
local rings = redis.call('MGET', KEYS[3], KEYS[4])
local space, visitor = take(rings[1], now, tonumber(ARGV[5])), take(rings[2], now, tonumber(ARGV[6]))
if not (space and visitor) then return 0 end
redis.call('SET', KEYS[3], space, 'EX', '66')
redis.call('SET', KEYS[4], visitor, 'EX', '66')
put(ARGV[1], ARGV[2], ARGV[3])
return 1
