import { type Usage, withHourWrites } from '../../../src/core/spend';
import { digest } from '../../../src/platform/files/digest';
import { blocksOf, type Request, undeferred, withoutBreakpoints } from './api-rules';

const LIFE_SECONDS = { '5m': 300, '1h': 3600 };
const LOOK_BACK_BLOCKS = 20;

/** A request up to and including one of its blocks. */
interface RequestPrefix {
  readonly key: string;
  readonly tokens: number;
  /** Set if the block is a breakpoint. */
  readonly ttl?: keyof typeof LIFE_SECONDS;
}

/** The API's prompt cache as it is documented, on a clock that its user sets. A token is four characters. */
export class SimulatedCache {
  seconds = 0;
  private readonly entries = new Map<string, { lifeSeconds: number; usedAt: number }>();

  readonly countInput = (request: Request): Omit<Usage, 'output_tokens'> => {
    const prefixes = prefixesOf(request);
    const hit = prefixes.findLast(
      ({ key }, index) => this.alive(key) && prefixes.slice(index, index + LOOK_BACK_BLOCKS).some(({ ttl }) => ttl),
    );
    const read = hit?.tokens ?? 0;
    const written = prefixes.filter(({ ttl, tokens }) => ttl && tokens > read);
    // A breakpoint before the hit costs nothing, and is not known to be written: it is only renewed if it is there.
    for (const { key } of prefixes.filter((prefix) => prefix === hit || prefix.ttl))
      Object.assign(this.alive(key) ?? {}, { usedAt: this.seconds });
    for (const { key, ttl = '5m' } of written)
      this.entries.set(key, { lifeSeconds: LIFE_SECONDS[ttl], usedAt: this.seconds });

    const cached = written.at(-1)?.tokens ?? read;
    const counts = {
      input_tokens: (prefixes.at(-1)?.tokens ?? 0) - cached,
      cache_creation_input_tokens: cached - read,
      cache_read_input_tokens: read,
      output_tokens: 0,
    };
    const forAnHour = (written.findLast(({ ttl }) => ttl === '1h')?.tokens ?? read) - read;
    const { output_tokens: _, ...input } = withHourWrites(counts, forAnHour);
    return input;
  };

  private alive(key: string): object | undefined {
    const entry = this.entries.get(key);
    return entry && this.seconds - entry.usedAt < entry.lifeSeconds ? entry : undefined;
  }
}

function prefixesOf({ model, tools, system = [], messages, thinking, output_config }: Request): RequestPrefix[] {
  const head = [...(undeferred(tools) ?? []), ...blocksOf({ content: system })];
  let [key, tokens] = [model, 0];
  return [...head, ...messages.flatMap(blocksOf)].map((block, index) => {
    const text = withoutBreakpoints(block);
    key = digest([key, text, index === head.length && [thinking, output_config]]);
    tokens += Math.ceil(text.length / 4);
    const control = 'cache_control' in block ? block.cache_control : undefined;
    return { key, tokens, ttl: control ? (control.ttl ?? '5m') : undefined };
  });
}
