import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.lang.reflect.InvocationTargetException;
import java.lang.reflect.Method;
import java.lang.reflect.Modifier;
import java.util.*;
import java.util.concurrent.*;
import java.util.regex.Pattern;

/** Runs the scenarios that match a pattern, several at once. clients_scenarios_test.go describes what it prints. */
public class Main {
    // The slowest come first.
    private static final List<Class<? extends Scenario>> GROUPS = List.of(Failover.class, Transactions.class, Security.class,
            Admin.class, Schemas.class, Compaction.class, Subscriptions.class, Queues.class, Producers.class, Readers.class);
    private static final int AT_ONCE = 8;
    private static final long LIMIT_SECONDS = 180;
    private static final BufferedReader ANSWERS = new BufferedReader(new InputStreamReader(System.in));

    public static void main(String[] args) throws InterruptedException {
        Pattern wanted = Pattern.compile(args[0]);
        ExecutorService pool = Executors.newFixedThreadPool(AT_ONCE);
        for (Class<? extends Scenario> group : GROUPS) {
            Method[] methods = group.getDeclaredMethods();
            Arrays.sort(methods, Comparator.comparing(Method::getName));
            for (Method method : methods) {
                String name = group.getName() + "." + method.getName();
                if (Modifier.isPublic(method.getModifiers()) && wanted.matcher(name).find()) {
                    pool.execute(() -> run(name, group, method));
                }
            }
        }
        pool.shutdown();
        pool.awaitTermination(1, TimeUnit.HOURS);
        System.exit(0);
    }

    /** Asks the Go test for a server, or to do something to one. */
    static synchronized String[] ask(String... request) throws IOException {
        System.out.println("ask\t" + String.join("\t", request));
        return ANSWERS.readLine().split("\t");
    }

    private static void run(String name, Class<? extends Scenario> group, Method method) {
        long start = System.nanoTime();
        List<String> problems = new CopyOnWriteArrayList<>();
        Thread thread = new Thread(() -> {
            try (Scenario scenario = group.getDeclaredConstructor().newInstance()) {
                scenario.begin(name, problems);
                method.invoke(scenario);
            } catch (InvocationTargetException e) {
                problems.add(describe(e.getCause()));
            } catch (Exception e) {
                problems.add(describe(e));
            }
        });
        thread.start();
        try {
            thread.join(TimeUnit.SECONDS.toMillis(LIMIT_SECONDS));
        } catch (InterruptedException e) {
            problems.add(describe(e));
        }
        if (thread.isAlive()) {
            problems.add("it hangs" + ownFrames(thread.getStackTrace()));
        }
        System.out.println(String.format(Locale.ROOT, "result\t%s\t%.1f\t%s", name, (System.nanoTime() - start) / 1e9,
                String.join("\n", problems).replace("\r", "").replace("\n", "\\n")));
    }

    static String describe(Throwable problem) {
        String text = problem.toString();
        return text.substring(0, Math.min(text.length(), 1500)) + ownFrames(problem.getStackTrace());
    }

    private static String ownFrames(StackTraceElement[] frames) {
        StringBuilder text = new StringBuilder();
        for (StackTraceElement frame : frames) {
            if (!frame.getClassName().contains(".") && !frame.getClassName().equals("Main")) {
                text.append(text.isEmpty() ? "\n  at " : " < ").append(frame.getFileName()).append(':').append(frame.getLineNumber());
            }
        }
        return text.toString();
    }
}
