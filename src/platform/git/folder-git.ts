import type { Environment } from '../../core/environment';
import type { Answer, Git } from './git';

/** Git in one folder. */
export class FolderGit {
  constructor(
    private readonly git: Git,
    private readonly folder: string,
  ) {}

  with(variables: Environment, folder = this.folder): FolderGit {
    return new FolderGit(this.git.with(variables), folder);
  }

  run(args: string[], input?: Buffer): Promise<Buffer> {
    return this.git.run(this.folder, args, input);
  }

  stream(args: string[]): AsyncGenerator<Buffer> {
    return this.git.stream(this.folder, args);
  }

  async text(args: string[], input?: Buffer): Promise<string> {
    return (await this.run(args, input)).toString().replace(/\n$/, '');
  }

  /** For the commands that say "no" by their exit status. */
  answer(args: string[]): Promise<Answer> {
    return this.git.answer(this.folder, args);
  }

  /** The same, with undefined for a no. */
  async ask(args: string[]): Promise<string | undefined> {
    const { output, isYes } = await this.answer(args);
    return isYes ? output.toString().replace(/\n$/, '') : undefined;
  }
}

/** The variables that override every config file with these settings. */
export function configured(settings: Environment): Environment {
  const entries = Object.entries(settings).filter(([, value]) => value !== undefined);
  const variables: Record<string, string | undefined> = { GIT_CONFIG_COUNT: String(entries.length) };
  entries.forEach(([key, value], at) => {
    variables[`GIT_CONFIG_KEY_${at}`] = key;
    variables[`GIT_CONFIG_VALUE_${at}`] = value;
  });
  return variables;
}
