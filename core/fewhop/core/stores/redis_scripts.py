"""The keys of a Redis store, and the Lua that reads or changes several of them at once.

Redis does not roll a script back, and an ACL or an older Redis can refuse any command. So before a
script changes what readers see, it has run each of its later commands once, if only to no effect.
A full Redis refuses a script only at its first write, which is therefore one that takes memory.
The keys share a hash tag, and so a cluster slot.
"""

HEAD_KEY = "{fewhop}:head"  # a hash: the fields of a Head
CHANGES_KEY = "{fewhop}:changes"  # a stream, in which version V has the id V-0
SNAPSHOT_KEY = "{fewhop}:snapshot"  # a hash: "key", and each chunk under its index
UPLOAD_KEY = "{fewhop}:upload"  # a hash that expires: "owner", and the chunks staged so far
TURN_KEY = "{fewhop}:turn"  # a string that expires: the writer whose turn it is
RECEIPT_PREFIX = "{fewhop}:receipt:"  # strings that expire
LEASE_PREFIX = "{fewhop}:lease:"  # strings that expire: the follower that works on a source
INDEX_KEY = "{fewhop}:releases"  # a string: the index of releases
ARCHIVE_PREFIX = "{fewhop}:release:"  # hashes of parts, which expire until the index names them
TRIAL_KEY = "{fewhop}:trial"  # exists only inside a script
KEYS = (HEAD_KEY, CHANGES_KEY, SNAPSHOT_KEY, UPLOAD_KEY, TURN_KEY)

_NAMES = "local head, changes, snapshot, upload, turn, receipt = unpack(KEYS)\n"

# Each command of the scripts below. The reply is those that failed, each with its error.
CHECK = """
local key, failed = KEYS[1], {}
for _, step in ipairs({
  {'HSET', 'a', 1, 'b', 1}, {'HSETNX', 'a', 1}, {'HGET', 'a'}, {'HMGET', 'a'}, {'HGETALL'},
  {'HLEN'}, {'HDEL', 'b'}, {'EXISTS'}, {'RENAME', key}, {'PERSIST'}, {'EXPIRE', 1}, {'UNLINK'},
  {'DEL'}, {'XADD', '*', 'a', 1}, {'XLEN'}, {'XRANGE', '-', '+'}, {'XTRIM', 'MINID', 0},
  {'SET', 1, 'EX', 1}, {'GET'}, {'UNLINK'}, {'DEL'},
}) do
  local reply = redis.pcall(step[1], key, unpack(step, 2))
  if type(reply) == 'table' and reply.err and not reply.err:find('no such key') then
    table.insert(failed, {step[1], reply.err})
  end
end
return failed
"""

# Earlier versions could leave the changes that a snapshot covers in the stream. They do not count.
HEAD = f"""{_NAMES}
local logged = redis.call('XLEN', changes)
local versions = redis.call('HMGET', head, 'version', 'snapshot_version')
local last, folded = tonumber(versions[1]), tonumber(versions[2])
if last and folded and logged > last - folded then
  local first = redis.call('XRANGE', changes, '-', '+', 'COUNT', 1)[1]
  if first then logged = logged - math.max(folded + 1 - first[1]:match('%d+'), 0) end
end
return {{redis.call('HGETALL', head), logged, redis.call('HLEN', snapshot)}}
"""

APPEND = f"""{_NAMES}
local after, version, chain, body, writer, answer, seconds = unpack(ARGV)
local holder = redis.call('GET', turn)
if (holder and holder ~= writer) or redis.call('HGET', head, 'chain') ~= after then return 0 end
redis.call('HSET', head, 'chain', after)
if receipt then redis.call('SET', receipt, answer, 'EX', seconds, 'XX') end
if holder then redis.call('DEL', turn) end
redis.call('XADD', changes, version .. '-0', 'chain', chain, 'body', body)
redis.call('HSET', head, 'version', version, 'chain', chain)
if receipt then redis.call('SET', receipt, answer, 'EX', seconds) end
return 1
"""

END_TURN = f"""{_NAMES}
if redis.call('GET', turn) == ARGV[1] then redis.call('DEL', turn) end
"""

LEASE = """
local owner, milliseconds = unpack(ARGV)
if (redis.call('GET', KEYS[1]) or owner) ~= owner then return 0 end
if milliseconds == '0' then redis.call('DEL', KEYS[1]) return 1 end
redis.call('SET', KEYS[1], owner, 'PX', milliseconds)
return 1
"""

CLAIM = f"""{_NAMES}
local owner, seconds, force = unpack(ARGV)
if force == '1' then redis.call('UNLINK', upload) end
if redis.call('HSETNX', upload, 'owner', owner) == 0 then return 0 end
return redis.call('EXPIRE', upload, seconds)
"""

RENEW = f"""{_NAMES}
if redis.call('HGET', upload, 'owner') == ARGV[1] then redis.call('EXPIRE', upload, ARGV[2]) end
"""

# A claim that has lapsed can be taken up again, unless chunks went with it.
UPLOAD = f"""{_NAMES}
local owner, seconds, index, chunk = unpack(ARGV)
if (redis.call('HGET', upload, 'owner') or (index == '0' and owner)) ~= owner then return 0 end
redis.call('HSET', upload, 'owner', owner, index, chunk)
return redis.call('EXPIRE', upload, seconds)
"""

ABANDON = f"""{_NAMES}
if redis.call('HGET', upload, 'owner') == ARGV[1] then redis.call('UNLINK', upload) end
"""

_STAGED = f"""{_NAMES}
local owner, key, chunks, version, chain = unpack(ARGV)
if redis.call('HGET', upload, 'owner') ~= owner or redis.call('HLEN', upload) ~= chunks + 1 then
  return 0
end
local function publish(...)
  redis.call('HSET', upload, 'key', key)
  redis.call('RENAME', upload, upload)
  redis.call('PERSIST', head)
  redis.call('HDEL', upload, 'owner')
  redis.call('UNLINK', snapshot, ...)
  redis.call('RENAME', upload, snapshot)
  redis.call('PERSIST', snapshot)
  redis.call('HSET', head, 'snapshot', key, 'chunks', chunks,
             'snapshot_version', version, 'snapshot_chain', chain)
end
"""

BEGIN = f"""{_STAGED}
local format, graph_id, epoch, replace = unpack(ARGV, 6)
if replace ~= '1' and redis.call('EXISTS', head, changes, snapshot) > 0 then return 0 end
publish(head, changes)
redis.call('HSET', head, 'format', format, 'graph_id', graph_id, 'epoch', epoch,
           'version', version, 'chain', chain)
return 1
"""

FOLD = f"""{_STAGED}
local entry = redis.call('XRANGE', changes, version .. '-0', version .. '-0')[1]
local logged = entry and entry[2][2] == chain and redis.call('EXISTS', head) == 1
if not logged and redis.call('HGET', head, 'chain') ~= chain then return 0 end
redis.call('XTRIM', changes, 'MINID', 0)
publish()
redis.call('XTRIM', changes, 'MINID', version .. '-1')
return 1
"""

# A stream keeps entries in blocks. XTRIM only marks those that share a block with a later one as
# deleted, and Redis saves a block as it is. So the entries that are left move to a new stream.
REPACK = """
local changes, spare = unpack(KEYS)
local entries = redis.call('XRANGE', changes, '-', '+')
if #entries == 0 then return end
redis.call('DEL', spare)
for _, entry in ipairs(entries) do redis.call('XADD', spare, entry[1], unpack(entry[2])) end
redis.call('RENAME', spare, changes)
"""

# A write that changes nothing, so that a WAIT after it covers all that came before.
REWRITE = """
local value = redis.call('GET', KEYS[1])
if value then redis.call('SET', KEYS[1], value, 'KEEPTTL') end
return value
"""

PUT_PART = """
redis.call('HSET', KEYS[1], ARGV[1], ARGV[2])
redis.call('EXPIRE', KEYS[1], ARGV[3])
"""

# After the index come the added archives, whose sizes follow in ARGV, and then the dropped ones.
SWAP_INDEX = """
if (redis.call('GET', KEYS[1]) or '') ~= ARGV[1] then return 0 end
for at = 3, #ARGV do
  if redis.call('HLEN', KEYS[at - 1]) ~= tonumber(ARGV[at]) then return 0 end
end
redis.call('SET', KEYS[1], ARGV[1], 'XX')
redis.call('PERSIST', KEYS[1])
for at = #KEYS, 2, -1 do redis.call(at < #ARGV and 'PERSIST' or 'UNLINK', KEYS[at]) end
redis.call('SET', KEYS[1], ARGV[2])
return 1
"""
