-- Merges rows from Postgres into a list, and marks it complete with an empty member that sorts first.
-- ARGV: the limit, then visitor, name and time for each row. Returns what a read would.
for i = 2, #ARGV, 3 do
  put(ARGV[i], ARGV[i + 1], ARGV[i + 2])
end
redis.call('ZADD', KEYS[1], '+inf', '')
return redis.call('ZREVRANGE', KEYS[1], '0', ARGV[1], 'WITHSCORES')
