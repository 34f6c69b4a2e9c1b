package weir.spark

import java.nio.file.Files
import java.util.concurrent.ConcurrentHashMap

import scala.util.control.NonFatal

import org.apache.spark.SPARK_VERSION
import org.slf4j.LoggerFactory

/** Whether Weir can run in this JVM at all. */
private[spark] object Availability {
  private val log = LoggerFactory.getLogger("weir")
  private val warned = ConcurrentHashMap.newKeySet[String]()

  /**
   * Whether this is the jar's Spark version and the native library loads. If not, it warns once.
   */
  lazy val usable: Boolean = {
    val obstacle = wrongSpark.orElse(libraryFailure)
    obstacle.foreach(reason => warnOnce(s"Weir is off, because $reason"))
    obstacle.isEmpty
  }

  /** Throws unless Weir is usable. This is for features that cannot fall back to Spark. */
  def requireUsable(): Unit = wrongSpark
    .orElse(libraryFailure)
    .foreach(reason => throw new WeirException(s"Weir is off, because $reason"))

  /** Loads the native library or throws. On an executor it is too late to fall back to Spark. */
  def requireLibrary(): Unit =
    libraryFailure.foreach(reason =>
      throw new WeirException(s"$reason. Set ${Settings.Enabled}=false"))

  def warnOnce(message: String): Unit = if (warned.add(message)) log.warn(message)

  /** Returns a property of the build, such as Weir's `version` or the `spark` version it is for. */
  def built(property: String): String = {
    val all = new java.util.Properties()
    val stream = getClass.getResourceAsStream("/weir/build.properties")
    try all.load(stream)
    finally stream.close()
    all.getProperty(property)
  }

  private def wrongSpark: Option[String] = {
    val minor = built("spark")
    if (SPARK_VERSION.startsWith(s"$minor.")) None
    else Some(s"this jar is for Spark $minor, and this is Spark $SPARK_VERSION")
  }

  private lazy val libraryFailure: Option[String] =
    try {
      loadLibrary()
      None
    } catch {
      case error @ (NonFatal(_) | _: LinkageError) =>
        Some(s"its native library did not load: $error")
    }

  /**
   * Extracts the library from the jar and loads it. Each class loader needs its own copy, in a
   * folder that no other user can write to.
   */
  private def loadLibrary(): Unit = {
    val platform = s"${sys.props("os.name")}-${sys.props("os.arch").replace("amd64", "x86_64")}"
    val name = System.mapLibraryName("weir_jni")
    val stream = Option(getClass.getResourceAsStream(s"/weir/native/$platform/$name"))
      .getOrElse(throw new WeirException(s"the jar has no library for $platform"))
    val folder = Files.createTempDirectory("weir")
    val library = folder.resolve(name)
    try {
      Files.copy(stream, library)
      System.load(library.toString)
    } finally {
      stream.close()
      Seq(library, folder).foreach(Files.deleteIfExists)
    }
    if (Native.abiVersion() != Native.ABI_VERSION) {
      throw new WeirException("the library and the jar are of different versions")
    }
  }
}
