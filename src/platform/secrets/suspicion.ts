export { secretIn } from './likely-secrets';
