/** Undefined unless it is an http or https URL of one host. Cargo's and Go's prefixes are dropped. */
export function webUrl(text: string | undefined): URL | undefined {
  const bare = text?.trim().replace(/^(sparse|registry)\+/, '') ?? '';
  const url = /^https?:\/\//i.test(bare) && URL.canParse(bare) ? new URL(bare) : undefined;
  if (!url || url.port === '0' || !/^(\[[\da-f:]+\]|[\w.-]+)$/.test(url.hostname)) return undefined;
  url.hostname = url.hostname.replace(/\.$/, '');
  return url;
}

/** Without its credentials and query, and with a slash at its end. */
export function folderOf(url: URL): string {
  return url.origin + url.pathname.replace(/\/*$/, '/');
}

export function basicAuth(user: string, password: string): Record<string, string> {
  return { authorization: `Basic ${Buffer.from(`${user}:${password}`).toString('base64')}` };
}

export function basicAuthIn({ username, password }: URL): Record<string, string> | undefined {
  return username || password ? basicAuth(decoded(username), decoded(password)) : undefined;
}

/** A stray `%` stands for itself. */
export function decoded(text: string): string {
  return text.replace(/(%[\da-f]{2})+/gi, (run) => Buffer.from(run.replaceAll('%', ''), 'hex').toString());
}

/** Takes the user and the password out of each URL in `text`, even a password with a slash that is not escaped. */
export function withoutLogins(text: string): string {
  return text.replace(/:\/\/(?:[^\s/<]*|[^\s/:<[]*:(?!\d+[/,|])[^\s<]*)@/g, '://');
}
