import { STATUS_CODES } from 'node:http';
import { z } from 'zod';
import { head } from '../../core/text';
import { decidePermission } from '../../engines/permissions/decide';
import { isHostNamed } from '../../engines/permissions/rules';
import { type BuiltInTool, defineTool, READ_ONLY } from './define-tool';

const PAGE_CHARS = 30_000;
const FRAME_CHARS = 10_000;

export const webFetch: BuiltInTool<'policy'> = defineTool({
  name: 'WebFetch',
  description: `Fetches a web page or a text file by GET, and gives up to ${PAGE_CHARS} characters of it. HTML comes as markdown.`,
  input: z.object({
    url: z.url({ protocol: /^https?$/ }),
    prompt: z.string().optional().describe('What you are looking for. The user sees it; you get the page itself'),
    offset: z.int().min(0).optional().describe('The character at which to start'),
  }),
  subject: ({ url }) => url,
  access: ({ url }) => ({ kind: 'url', url }),
  ...READ_ONLY,
  maxResultChars: PAGE_CHARS + FRAME_CHARS,

  async run({ url, offset = 0 }, { policy, state, signal }) {
    const approved = new URL(url);
    async function mayVisit(next: URL): Promise<string | undefined> {
      const input = { url: next.href };
      // Whoever admitted the call allowed its host, but no other. Where nobody is asked, that was a hook.
      const isApproved = next.host === approved.host;
      const { behaviour, why } = await decidePermission(
        { tool: 'WebFetch', input, access: { kind: 'url', ...input } },
        policy,
        {
          ...state,
          hookSays: isApproved ? 'allow' : undefined,
        },
      );
      return behaviour === 'allow' || (behaviour === 'ask' && isApproved) ? undefined : why;
    }

    const { fetchPage } = await import('../../platform/web/fetch-page.js');
    const page = await fetchPage(url, {
      signal,
      mayVisit,
      allowsPrivate: ({ hostname }) => isHostNamed(policy, hostname),
    });
    const shown = head(page.text.slice(offset), PAGE_CHARS);
    const end = offset + shown.length;
    const rest =
      end < page.text.length
        ? [`[There is more: ${page.text.length} characters in all. Go on with offset=${end}.]`]
        : [];
    const { status: code, text } = page;
    return {
      text: [`${code} ${page.url}`, shown, ...rest].join('\n\n'),
      isError: code >= 400,
      response: {
        url: page.url,
        code,
        codeText: STATUS_CODES[code] ?? '',
        bytes: Buffer.byteLength(text),
        result: shown,
      },
    };
  },
});
