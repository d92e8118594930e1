import fs from 'node:fs/promises';
import path from 'node:path';
import {
  type OAuthClientInformationMixed,
  type OAuthClientProvider,
  type OAuthTokens,
  UnauthorizedError,
} from '@modelcontextprotocol/client';
import { ignoring } from '../../core/errors';
import { digest } from '../../platform/files/digest';
import { overwrite } from '../../platform/store/files';
import { asRecord, valueIn } from '../../platform/store/format';

export interface Login {
  readonly redirectUrl: string;
  readonly client: OAuthClientInformationMixed;
  readonly tokens: OAuthTokens;
}

/** A login goes by the server's URL, not its name: another project may give the same name to another server. */
export class LoginFile {
  private readonly file: string;

  constructor(home: string, url: URL) {
    this.file = path.join(home, 'mcp-logins', `${digest(url.href)}.json`);
  }

  async read(): Promise<Login | undefined> {
    const record = await fs.readFile(this.file).catch(ignoring('ENOENT'));
    return record && valueIn<Login>(record, this.file);
  }

  async write(login: Login): Promise<void> {
    await fs.mkdir(path.dirname(this.file), { recursive: true, mode: 0o700 });
    await overwrite(this.file, asRecord(login), true);
  }

  /** False if there was none. */
  async remove(): Promise<boolean> {
    return (await fs.unlink(this.file).then(() => true, ignoring('ENOENT'))) ?? false;
  }
}

/** Uses and refreshes a login, but never starts one. It reads the file each time, so a logout holds at once. */
export async function workerProvider(file: LoginFile): Promise<OAuthClientProvider | undefined> {
  const first = await file.read();
  if (!first) return undefined;
  const refuse = (): never => {
    throw new UnauthorizedError();
  };
  const current = async (): Promise<Login> => (await file.read()) ?? refuse();
  return {
    redirectUrl: first.redirectUrl,
    clientMetadata: { redirect_uris: [first.redirectUrl] },
    clientInformation: async () => (await current()).client,
    tokens: async () => (await current()).tokens,
    saveTokens: async (tokens) => file.write({ ...(await current()), tokens }),
    // It would write to the console, beside the worker's log. The call's failure says what to do.
    sdkLogger: {},
    saveCodeVerifier: refuse,
    codeVerifier: refuse,
    redirectToAuthorization: refuse,
  };
}
