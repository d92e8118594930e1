import { z } from 'zod';
import { type BuiltInTool, defineTool, READ_ONLY } from './define-tool';

const MAX_QUERY_CHARS = 2000;

const domains = z.array(z.string().min(1)).optional();

/** The API takes a domain without its scheme. */
const withoutSchemes = (list: readonly string[] | undefined): string[] | undefined =>
  list?.map((domain) => domain.trim().replace(/^https?:\/\//i, ''));

export const webSearch: BuiltInTool<'searchWeb'> = defineTool({
  name: 'WebSearch',
  description:
    'Searches the web, and gives a report with its sources. Each search costs money. ' +
    'In your answer, name the sources that you rely on.',
  input: z.object({
    query: z.string().trim().min(1).max(MAX_QUERY_CHARS),
    allowed_domains: domains.describe('Search only these'),
    blocked_domains: domains.describe('Or leave out these'),
  }),
  subject: ({ query }) => query,
  validate: ({ allowed_domains, blocked_domains }) =>
    allowed_domains?.length && blocked_domains?.length
      ? 'Give allowed_domains or blocked_domains, not both.'
      : undefined,
  sanitise: ({ query, allowed_domains, blocked_domains }) => ({
    query,
    allowed_domains: withoutSchemes(allowed_domains),
    blocked_domains: withoutSchemes(blocked_domains),
  }),
  ...READ_ONLY,
  // Or it would start while its answer streams, and be bought again if that answer broke off.
  isConcurrencySafe: () => false,

  async run(input, { searchWeb }) {
    const found = await searchWeb(input);
    if ('failure' in found) return { text: `The search failed: ${found.failure}`, isError: true };
    return { text: found.text, response: { query: input.query, results: [found.text] } };
  },
});
