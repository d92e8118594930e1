export { secretsUnder } from './secret-files';
