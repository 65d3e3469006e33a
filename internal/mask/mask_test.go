package mask

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func TestSecretNames(t *testing.T) {
	m := New([]string{"JGM_ENV_SECRET=lab_*, Vault"}, nil)
	for _, name := range []string{
		"SLURM_JWT", "HF_TOKEN", "WANDB_API_KEY", "AWS_SECRET_ACCESS_KEY", "PGPASSWORD", "db_pass", "MY_KEY",
		"MYSQL_PWD", "SENTRY_DSN", "LAB_DOOR", "VAULT", "OTEL_EXPORTER_OTLP_HEADERS",
	} {
		require.True(t, m.SecretName(name), name)
	}
	for _, name := range []string{"PWD", "OLDPWD", "PATH", "TOKENIZERS_PARALLELISM", "SSH_AUTH_SOCK", "HF_TOKEN_PATH", "MAX_TOKENS", "KEYBOARD", "GIT_AUTHOR_NAME", "pad_token"} {
		require.False(t, m.SecretName(name), name)
	}
}

func TestText(t *testing.T) {
	m := New([]string{
		"SLURM_JWT=abc.def.ghi", "OAR_KEY=1", "USE_AUTH=true", "DATABASE_URL=postgres://me:p%40ssw0rd@db/x",
		"SSH_PRIVATE_KEY=first-line-of-it\nsecond-line-of-it\n", "A_TOKEN=abcdefgh", "B_TOKEN=efghijkl",
		"OTEL_EXPORTER_OTLP_HEADERS=x-team=0123456789,x-other=Basic%20zyxwvuts",
	}, []string{"train", "--wandb-key", "k3y-in-argv", "-c", "run --password=inner-pw"})
	for in, want := range map[string]string{
		"got abc.def.ghi twice abc.def.ghi":           "got *** twice ***",
		"p%40ssw0rd and p@ssw0rd":                     "*** and ***",
		"second-line-of-it":                           "***",
		"abcdefghijkl":                                "***",
		"k3y-in-argv, inner-pw":                       "***, ***",
		"team 0123456789":                             "team ***",
		"clone https://u:s3:c@r@host/x, again":        "clone https://u:***@host/x, again",
		"redis://:pw@host":                            "redis://:***@host",
		"+ train --token t0k --lr 1":                  "+ train --token *** --lr 1",
		"train --api-key='a b' x":                     "train --api-key='***' x",
		"Command '['x', '--token', 'abcd']' failed":   "Command '['x', '--token', '***']' failed",
		`{"api_key": "zzz", "lr": 1}`:                 `{"api_key": "***", "lr": 1}`,
		"Namespace(hf_token='zzz', lr=1)":             "Namespace(hf_token='***', lr=1)",
		"export NEW_KEY=zzz; x":                       "export NEW_KEY=***; x",
		"GET /v1?key=zzz&page=2":                      "GET /v1?key=***&page=2",
		"Authorization: Bearer zzzzzzzzzz":            "Authorization: Bearer ***",
		"using hf_" + strings.Repeat("Ab3", 12) + "!": "using ***!",
	} {
		require.Equal(t, want, m.Text(in))
	}
	for _, plain := range []string{
		"step 1 true", "http://host:8080/a@b", "KeyError: 'lr'", "Unexpected token: x", "time per token: 0.3", "key=loss",
		"--max-tokens 512 --pad-token <pad>", "eos_token='</s>'", "forward pass: 3ms", "hf_token=None", "--use-auth-token --x",
		"hf_bert_base_uncased_finetuned_on_squad", "if password == x", "Password:", "ssh://git@host/x",
	} {
		require.Equal(t, plain, m.Text(plain))
	}
}

func TestArgs(t *testing.T) {
	args := []string{"x", "--password", "a b", "--token=c d", "--auth", "--lr", "1", "db.password=e", "--token-file", "f"}
	require.Equal(t, []string{"x", "--password", "***", "--token=***", "--auth", "--lr", "1", "db.password=***", "--token-file", "f"}, New(nil, args).Args(args))
}

func TestHalfASecretIsMasked(t *testing.T) {
	m := New([]string{"HF_TOKEN=correct-horse"}, nil)
	require.Equal(t, "it is ***", m.Unfinished("it is correct-ho"))
	require.Equal(t, "https://me:***", m.Unfinished("https://me:hunt"))
	require.Equal(t, "50% done", m.Unfinished("50% done"))
}

func TestAKnownSecretNeverSurvives(t *testing.T) {
	filler := rapid.StringOf(rapid.SampledFrom([]rune(`ab-=:/@"' ,token`)))
	rapid.Check(t, func(t *rapid.T) {
		secret := rapid.StringMatching(`[a-z0-9=:/@"-]{8,20}`).Draw(t, "secret")
		text := filler.Draw(t, "before") + secret + filler.Draw(t, "after")
		require.NotContains(t, New([]string{"X_TOKEN=" + secret}, nil).Text(text), secret)
	})
}

func FuzzText(f *testing.F) {
	for _, seed := range []string{"--token 'a", "a://b:c@d", "password: Bearer", `"api_key":"`} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		m := New([]string{"X_TOKEN=s3cr3t-value", "X=" + text}, []string{text})
		require.NotContains(t, m.Unfinished(text+"s3cr3t-value"+text), "s3cr3t-value")
	})
}
